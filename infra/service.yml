Parameters:
  KeptTable:
    Type: String
    Default: ${param:keptTable}
  SavedSettings:
    Type: String
    Default: ${param:savedSettings}

Conditions:
  MakesTable: !Equals [!Ref KeptTable, ""]
  HasSavedSettings: !Not [!Equals [!Ref SavedSettings, ""]]

Resources:
  # It has no fixed name, so one that an earlier stack left behind is never in the way.
  Table:
    Type: AWS::DynamoDB::Table
    Condition: MakesTable
    # A deploy that is rolled back takes its new, empty table with it.
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions:
        - { AttributeName: pk, AttributeType: S }
        - { AttributeName: sk, AttributeType: S }
      KeySchema:
        - { AttributeName: pk, KeyType: HASH }
        - { AttributeName: sk, KeyType: RANGE }
      PointInTimeRecoverySpecification: { PointInTimeRecoveryEnabled: true }
      TimeToLiveSpecification: { AttributeName: ttl, Enabled: true }

  ScheduleGroup:
    Type: AWS::Scheduler::ScheduleGroup
    Properties:
      Name: !Ref DeploymentName

  # machine-roles.yml and machine-region.yml go by the same name.
  MachineLogGroup:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /dask-autoscaler/${DeploymentName}/machines
      RetentionInDays: ${param:logRetentionDays}

  # Spot notices from other regions and accounts arrive here. plugin.cjs admits the accounts of allowedRoles.
  NoticeBus:
    Type: AWS::Events::EventBus
    Properties:
      Name: !Ref DeploymentName

  # plugin.cjs makes it depend on all else, so it is deleted first, and its refusal leaves the stack working.
  Guard:
    Type: Custom::Guard
    Properties:
      ServiceToken: !GetAtt GuardLambdaFunction.Arn
      ServiceTimeout: 300
      Table: !If [MakesTable, !Ref Table, !Ref KeptTable]
      # A change of any makes it parse them, so bad settings roll the stack back.
      Settings: ${self:provider.environment}

  ReadClustersPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: May read every dask-autoscaler cluster
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: execute-api:Invoke
            Resource: !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${HttpApi}/$default/GET/v1/*
          # Clients with no URL read it from this stack's outputs.
          - &findTheApi
            Effect: Allow
            Action: cloudformation:DescribeStacks
            Resource: !Ref AWS::StackId

  ChangeClustersPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: May read, create, change and delete every dask-autoscaler cluster
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: execute-api:Invoke
            Resource: !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${HttpApi}/$default/*
          - *findTheApi

extensions:
  HttpApiStage:
    Properties:
      DefaultRouteSettings:
        ThrottlingRateLimit: ${param:requestsPerSecond}
        ThrottlingBurstLimit: ${param:requestBurst}

Outputs:
  DaskAutoscalerUrl:
    Description: What clients look up, or take as DASK_AUTOSCALER_URL.
    Value: !GetAtt HttpApi.ApiEndpoint
  ReadClustersPolicyArn:
    Value: !Ref ReadClustersPolicy
  ChangeClustersPolicyArn:
    Value: !Ref ChangeClustersPolicy
  TableName:
    Description: For keptTable, to deploy over this table after the stack is removed.
    Value: !If [MakesTable, !Ref Table, !Ref KeptTable]
  DeploymentName:
    Description: For the templates in infra/ that are deployed by themselves.
    Value: !Ref DeploymentName
  SavedSettings:
    Condition: HasSavedSettings
    Description: The SSM parameter in which setup keeps this deployment's settings.
    Value: !Ref SavedSettings
  NoticeBusArn:
    Description: For infra/machine-region.yml in another account or region.
    Value: !GetAtt NoticeBus.Arn
