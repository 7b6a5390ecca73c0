AWSTemplateFormatVersion: "2010-09-09"
Description: Managed policies for the dask-autoscaler clusters of one name prefix

Parameters:
  HttpApiId:
    Type: String
    Description: The deployment's HttpApiId output.
  NamePrefix:
    Type: String
    Description: The start of the clusters' names, such as "genomics-".
    AllowedPattern: "[a-z0-9][a-z0-9-]{0,39}"
  Stage:
    Type: String
    Description: The deployment's stage. Clients with no URL read it from that stack's outputs.
    Default: prod
    AllowedPattern: "[A-Za-z0-9-]+"

# Methods are spelt out: a * in their place would also match slashes, and so other clusters' paths.
Resources:
  ReadClustersPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: !Sub May read the dask-autoscaler clusters whose names start with ${NamePrefix}
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: execute-api:Invoke
            Resource:
              - !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${HttpApiId}/$default/GET/v1/clusters/${NamePrefix}*
              - !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${HttpApiId}/$default/GET/v1/workloads/${NamePrefix}*
          - Effect: Allow
            Action: cloudformation:DescribeStacks
            Resource: !Sub arn:${AWS::Partition}:cloudformation:${AWS::Region}:${AWS::AccountId}:stack/dask-autoscaler-${Stage}/*

  ChangeClustersPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: !Sub May read and change the dask-autoscaler clusters whose names start with ${NamePrefix}
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: execute-api:Invoke
            Resource:
              - !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${HttpApiId}/$default/GET/v1/clusters/${NamePrefix}*
              - !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${HttpApiId}/$default/PUT/v1/clusters/${NamePrefix}*
              - !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${HttpApiId}/$default/PATCH/v1/clusters/${NamePrefix}*
              - !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${HttpApiId}/$default/POST/v1/clusters/${NamePrefix}*
              - !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${HttpApiId}/$default/DELETE/v1/clusters/${NamePrefix}*
              - !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${HttpApiId}/$default/GET/v1/workloads/${NamePrefix}*
              - !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${HttpApiId}/$default/DELETE/v1/workloads/${NamePrefix}*
          - Effect: Allow
            Action: cloudformation:DescribeStacks
            Resource: !Sub arn:${AWS::Partition}:cloudformation:${AWS::Region}:${AWS::AccountId}:stack/dask-autoscaler-${Stage}/*

Outputs:
  ReadClustersPolicyArn:
    Value: !Ref ReadClustersPolicy
  ChangeClustersPolicyArn:
    Value: !Ref ChangeClustersPolicy
